"""The DETRs of Hugging Face's transformers."""
