from provision.cli.timings import timing_lines
from provision.remote.log import Span


def test_the_parts_add_up_and_hosts_at_the_same_time_count_once():
    spans = [
        Span("other", "connect", None, 0.5, 1),
        Span("change", "pull images", "cp1", 2, 5),
        Span("change", "pull images", "w1", 3, 6),
        Span("step", "Within another", None, 6, 7),
        Span("wait", "the webhook", "cp1", 6, 7),
        Span("step", "Prepare", None, 2, 9),
        Span("other", "read the facts", "cp1", 9, 9.5),
        Span("other", "read the facts", "cp1", 9.5, 10),
    ]
    assert [" ".join(line.split()) for line in timing_lines(spans, 0, 10)] == [
        "2.00 s Before the first step",
        "0.50 s connect",
        "1.50 s the rest",
        "7.00 s Prepare",
        "4.00 s pull images (cp1, w1)",
        "1.00 s wait: the webhook (cp1)",
        "2.00 s the rest",
        "1.00 s Outside any step",
        "1.00 s read the facts (cp1, 2 times)",
        "10.00 s In all",
    ]
