"""The exercise commands. `practice` has them, on the scenes and the way back that the other modules keep."""
