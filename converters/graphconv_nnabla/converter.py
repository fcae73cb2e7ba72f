from graphconv.convert import Converter


class NnablaConverter(Converter):
    pass
