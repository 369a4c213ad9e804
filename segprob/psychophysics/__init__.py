"""Same-or-different experiments: stimuli, trials, people's maps, and the models that fit them."""
