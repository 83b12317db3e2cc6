"""The robot, which runs jobs for the server. It uses neither Django nor the database."""
