"""The apps that come with tricore. They use only its public names."""
