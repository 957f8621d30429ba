torch: graph.pt2
