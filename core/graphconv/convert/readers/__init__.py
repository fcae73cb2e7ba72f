"""Readers for the containers in which frameworks save models. None runs code from a file or reads weights early.

| module          | reads                                                         |
|-----------------|---------------------------------------------------------------|
| `content`       | a file as mapped bytes, and the arrays that lie in them       |
| `wire`          | protobuf's binary format, field by field                      |
| `protobuf`      | a binary protobuf message, given the numbers of its fields    |
| `protobuf_text` | protobuf's text format, into the same `Message`               |
| `flatbuffers`   | FlatBuffers tables, by slot number                            |
| `archives`      | zip archives, within size limits                              |
| `hdf5`          | HDF5 files, without following links to other files            |
| `pickles`       | pickles, as plain data                                        |
| `numpy_pickles` | the NumPy arrays among that data                              |

Each raises `GraphconvError` for bytes that it cannot read, and claims damage only if the format's rules are broken.
"""
