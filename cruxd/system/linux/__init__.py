"""The calls that only Linux has: /proc, pidfd, inotify, cgroups, fallocate and systemd."""
