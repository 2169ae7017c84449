"""The standard LSP features through which any editor shows a proposal."""
