"""Lets `torch.compile` trace freetree, by giving it plain Python to read in the place of the C.

hook          waits until the program imports torch's compiler; the rest is not imported before then
substitutes   which of our functions has which stand-in
walker        flatten, match and build, in Python
treedefs      a treedef inside compiled code, which becomes a real one as it leaves
facts         what the walker knows about classes, in a form that the compiler checks before it reuses a graph
"""
