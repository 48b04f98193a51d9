"""One small, clean file in each text format."""

import json

_MATRIX = [[1.5, 0.25, 0], [-0.75, 1, 0], [0, 0.5, -0.001]]
_BQM = {
    "type": "BinaryQuadraticModel",
    "variable_labels": ["a", "b", "c"],
    "variable_type": "BINARY",
    "offset": 0.001,
    "linear_biases": [1.5, -0.25, 0],
    "quadratic_biases": [-2, 0.75],
    "quadratic_head": [0, 1],
    "quadratic_tail": [1, 2],
}
_GRAPH = {
    "directed": True,
    "graph": {"offset": 0.001},
    "nodes": [{"id": 2, "h": [0.5, 0, -0.25]}, {"id": 0}, {"id": 1}],
    "edges": [{"source": 2, "target": 0, "J": _MATRIX}, {"source": 0, "target": 1, "J": -1.5}],
}
_NATIVE = {
    "n_sites": 4,
    "exchange": [[0, 1, 1.5], [2, 1, _MATRIX], [2, 3, [1, -1, 0.001]]],
    "field": [0.5, 0, -0.25],
    "reference": {"energy": -2.5},
}

FILES = {
    "bonds.csv": "i,j,J,Dz,hx\n1,2,1.5,0.25,\n3,2,-0.75,0,\n3,10,0.001,0,\n2,,,,-0.5\n",
    "bonds.txt": "source target Jx Jy Jz\nCu1 Cu2 1.5 1 -0.25\nCu2 Cu10 0.001 2 3\n",
    "gset.txt": "# a triangle and a tail\n4 4\n1 2 1.5\n2 3 -0.25\n1 3 0.001\n3 4 2\n",
    "model.coo": "# vartype=SPIN\n0 0 1.5\n0 1 -0.25\n1 2 0.001\n",
    "model.json": json.dumps(_BQM, indent=1),
    "list.json": '[["IZX", 1.5],\n ["YII", -0.25],\n ["III", 0.001]]\n',
    "sparse.json": '{"num_qubits": 4,\n "paulis": [["ZX", [2, 0], -1.5], ["Y", [1], 0.001]]}\n',
    "dictionary.json": '{"IZX": 1.5,\n "YII": -0.25,\n "III": 0.001}\n',
    "operator.data": "QubitOperator:\n0.001 [] +\n(-1.5+0j) [X0 Z2] +\n0.25 [Y1]\n",
    "graph.json": json.dumps(_GRAPH, indent=1),
    "graph.graphml": """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="d0" for="edge" attr.name="weight" attr.type="double"><default>0.001</default></key>
<key id="d1" for="node" attr.name="hx" attr.type="double"/>
<graph edgedefault="undirected">
<node id="0"><data key="d1">0.25</data></node><node id="1"/><node id="2"/>
<edge source="0" target="1"><data key="d0">-1.5</data></edge>
<edge source="2" target="1"/>
</graph>
</graphml>
""",
    "pairs.fcidump": """ &FCI NORB=2,NELEC=2,MS2=0,
  ORBSYM=1,1,
 &END
 0.75 1 1 1 1
 0.5 2 2 1 1
 0.25 2 1 2 1
 0.625 2 2 2 2
 -1.5 1 1 0 0
 -0.25 2 2 0 0
 0.001 0 0 0 0
""",
    "native.json": json.dumps(_NATIVE, indent=1),
    "native.yaml": "n_sites: 3\nexchange:\n  - [0, 1, -1.5]\n  - [1, 2, [1, 2, 0.001]]\nh: 0.25\n",
    "spec.yaml": "lattice: square\nsize: 2x3\nperiodic: y\nmodel: xxz\ndelta: -1.5\nhz: 0.001\n",
}
