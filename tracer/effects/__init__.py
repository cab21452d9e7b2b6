"""The ops that reach outside their graph: to files, the network, processes or Python."""
