"""The models' settings. They import no torch, so a mistyped value is refused at once."""
