"""Writes a program as PyTorch source, without importing torch.

| stage | module |
|---|---|
| steps that PyTorch says in one call are joined | `idioms`, `recurrent_stacks` |
| each step becomes an expression | `writers`, over the nodes of `syntax.code` |
| the steps of each scope become one call of a module | `scopes`, `grouping` |
| each call becomes a module with members and lines | `modules`, `members` |
| modules that differ only in numbers share a class | `classes`, `arguments` |
| the text is laid out | `forward`, `class_text`, `file` |

Text from a model reaches the file only through `syntax.identifiers`.
"""
