"""LLVM code for moving numbers between each lane's own rows and the vectors."""

from collections.abc import Iterator

from identframe.engine.llvm.instructions import WIDE, Module, Value
from identframe.engine.llvm.translate import Function

Count = int | str  # a number, or the name of an i64


def copiers(module: Module) -> Iterator[str]:
    """Functions that copy between `n` vectors and as many numbers in each lane's row."""
    rows, vector = f"{module.vector('ptr')} %rows", f"[{module.width} x double]"
    for name, source, target in ("gather", "own", "part"), ("scatter", "part", "own"):
        yield f"""define void @{name}({rows}, ptr %vectors, i64 %n) {WIDE} {{
            entry:
            br label %next
            next:
            %i = phi i64 [0, %entry], [%j, %next]"""
        for k in range(module.width):
            yield f"""%row{k} = extractelement {rows}, i32 {k}
                %own{k} = getelementptr double, ptr %row{k}, i64 %i
                %part{k} = getelementptr {vector}, ptr %vectors, i64 %i, i64 {k}
                %x{k} = load double, ptr %{source}{k}
                store double %x{k}, ptr %{target}{k}"""
        yield """%j = add i64 %i, 1
            %more = icmp slt i64 %j, %n
            br i1 %more, label %next, label %end
            end:
            ret void }"""


class Memory(Function):
    """A function that also works with vectors of addresses, one for each lane."""

    def plus(self, a: Count, b: Count) -> str:
        return self.emit("i64", f"add i64 {a}, {b}").name

    def times(self, a: Count, b: Count) -> str:
        return self.emit("i64", f"mul i64 {a}, {b}").name

    def whole(self, numbers: Value) -> Value:
        integers = self.module.vector("i64")
        return self.emit(integers, f"fptosi {numbers} to {integers}")

    def most(self, numbers: Value) -> str:
        """The largest over the lanes, as an integer."""
        largest = f"llvm.vector.reduce.smax.v{self.module.width}i64"
        return self.call("i64", largest, self.whole(numbers)).name

    def rows(self, array: str, rows: Value, length: Count) -> Value:
        """The address of each lane's row in an array."""
        type, first = rows.type, f"{self.module.vector('i32')} zeroinitializer"
        one = self.emit(type, f"insertelement {type} poison, i64 {length}, i32 0")
        lengths = self.emit(type, f"shufflevector {one}, {type} poison, {first}")
        offsets = self.emit(type, f"mul {rows}, {lengths.name}")
        pointers = self.module.vector("ptr")
        return self.emit(pointers, f"getelementptr double, ptr {array}, {offsets}")

    def further(self, rows: Value, offset: Count) -> Value:
        return self.emit(rows.type, f"getelementptr double, {rows}, i64 {offset}")

    def copy(self, copier: str, rows: Value, first: int, count: Count) -> None:
        """Gather to, or scatter from, the scratch vectors from `first` on."""
        vectors = self.vector_at("%scratch", first)
        self.lines.append(f"call void @{copier}({rows}, ptr {vectors}, i64 {count})")

    def read(self, rows: Value, count: int) -> list[Value]:
        self.copy("gather", rows, first := self.reserve(count), count)
        return [self.load(self.module.real, "%scratch", first + i) for i in range(count)]

    def write(self, rows: Value, values: list[Value]) -> None:
        first = self.reserve(len(values))
        for i, value in enumerate(values):
            self.store(value, "%scratch", first + i)
        self.copy("scatter", rows, first, len(values))
