"""The backbone, the boundary network, and the cues that they give."""
