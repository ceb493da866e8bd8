"""The warden: a small process that stays outside one sandbox, and is its only way out.

    keeper ── warden ── bwrap ── init ── the command
                 └── listens on the sandbox's own loopback, and connects outside

To whoever started it, the warden stands for the command. It passes signals on, it exits with the
command's status, and the sandbox dies with it. It depends on no daemon.

There is one for every run, so it imports only the standard library, and little of that.
"""
