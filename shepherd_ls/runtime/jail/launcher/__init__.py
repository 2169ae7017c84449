"""A small, single-threaded program that forks confined cells for the host.

It runs without site-packages or an environment, so it imports only the standard library and this
folder, and does so before any cell is confined.
"""
