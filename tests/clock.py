class Clock:
    """One that only sleeping, or the test, moves."""

    def __init__(self, now=0):
        self.now, self.slept = now, []

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.slept.append(seconds)
        self.now += seconds
