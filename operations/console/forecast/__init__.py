"""Predicts the jobs of the schedules, by running the engine's own rules in memory on a simulated clock.

It only reads the database, and takes no lock.

predictions   what the forecast says about one job
fleet         the engine's Fleet and Dispatcher, with their jobs in memory
schedules     reads the schedules, and keeps the events that wait for a job
evaluation    the engine's Evaluation, with its events in memory
simulation    moves the clock, and starts and ends the jobs
"""
