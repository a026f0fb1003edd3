"""Play: one episode on its stage, and a group of rollouts of its task."""
