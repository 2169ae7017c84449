"""What the server knows of its editor, its folders and its documents."""
