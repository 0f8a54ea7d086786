"""The pretrained image-text encoder: its protocol, profile and inference runtimes."""
