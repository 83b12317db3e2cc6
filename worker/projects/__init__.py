"""Gets a process's code and Python environment onto the robot. Start reading at `command`."""
