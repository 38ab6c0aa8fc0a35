"""The ways to turn evidence into class weights and hallucinated features, behind one protocol.

Each `recipe.py`, `paper.py`'s `Paper` and `head.py` run for every request. `training.py`, `validation.py` and the
choosing and training modules of `tuned/` run only in training.
"""
