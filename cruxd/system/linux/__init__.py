"""The calls that only Linux has: /proc, pidfd, inotify and systemd."""
