"""The machines of a Vagrant project, and the box that they boot."""
