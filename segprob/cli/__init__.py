"""One Hydra app per subcommand."""
