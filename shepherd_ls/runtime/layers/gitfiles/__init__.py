"""Readers of the three kinds of Git's files that say what is ignored and tracked.

Git itself may not run on the host, and libgit2 (1.9) cannot stand in for it here: it reads no
split, sparse or SHA-256 index, follows `includeIf` only in a repository that it can open, and
disagrees with Git on rules that take back those of an outer file. So each reader is held to real
Git by tests instead.
"""
