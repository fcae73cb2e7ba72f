from graphconv.convert import Converter


class MegEngineConverter(Converter):
    pass
