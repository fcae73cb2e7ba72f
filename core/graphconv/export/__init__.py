"""Writes a net as ONNX or as PyTorch source, and moves weights between two ports of one net.

| module | job |
|---|---|
| `exporting` | `graphconv.export`: prepares the program, writes the files and checks them |
| `preparation` | runs the exact passes, and brings back what only matters in training |
| `lowering` | rewrites a program until a target has a writer for each step, or lists the nodes that it cannot write |
| `decompositions` | kinds in terms of simpler kinds, for whichever target lacks them |
| `to_onnx`, `to_torch` | the two targets, each with a table of writers over the kinds |
| `checking` | reads the result back and compares it with the source |
| `transfer` | `graphconv.transfer` |

This file imports nothing, since `graphconv` imports it at once to keep the name `export` for the function.
"""
