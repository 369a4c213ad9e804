"""Reading images, annotations and other people's results."""
