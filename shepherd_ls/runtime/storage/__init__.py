"""What a store holds on disk, and keeping that bounded."""
