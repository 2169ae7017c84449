"""Running commands under the kernel's guard, on a copy-on-write view of a snapshot."""
