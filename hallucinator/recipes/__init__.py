"""The ways to turn evidence into class weights and hallucinated features, behind one protocol."""
