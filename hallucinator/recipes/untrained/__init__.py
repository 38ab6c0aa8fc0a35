"""The recipe that needs no training set: ridge regression on the shots, with a weight for each block of the vector."""
