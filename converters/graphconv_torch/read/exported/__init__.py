"""Exported programs: `.pt2` files, `ExportedProgram`s and ExecuTorch's stages. Each is read into one Listing."""
