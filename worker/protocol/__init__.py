"""What the server and the robot must agree on. Both sides import this package.

A robot may be older than its server, so existing keys and values must keep their spelling.
"""
