"""A stand-in for the internet, on this computer: packages, images and release files, and Debian's disks."""
