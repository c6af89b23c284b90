"""Runs a transformers model over a forest of tokens, in which a shared prefix appears once.

The model is given one row that holds every node, so none of its work goes to padding or repeats.
Only its attention knows which node follows which. Scoring, rollouts and `patch` all run this way.
"""
