"""Seeded tables and queries, made so that many shapes are nearly or exactly alike.

All tables have the same columns in the same places. Between those lie fillers that queries never
name, and two tables differ in only a few of them. A template is a query with holes for its table
and its literals, so its shapes come up again and again.
"""

import random
import re

# Each length, alignment and way of passing, with pairs that differ in only one of them.
FILLERS = {
    "bool": "true",
    "int2": "7",
    "int4": "7",
    "int8": "7",
    "macaddr8": "'08:00:2b:01:02:03:04:05'",
    "tid": "'(1,2)'",
    "macaddr": "'08:00:2b:01:02:03'",
    "uuid": "md5(i::text)::uuid",
    "interval": "'1 day'",
    "timetz": "'04:05+02'",
    "name": "'a name'",
    "text": "repeat('x', i * 37 % 200)",
    "float8[]": "array_fill(1.5, array[i * 7 % 30])",
}
NUMERICS = [
    "0",
    "0.000",
    "1",
    "-1",
    "0.05",
    "12.34",
    "9999.9999",
    "-10000",
    "1e15",
    "1e-20",
    "123456789012345678901.5",
]
LITERALS = {
    "int2": ["0", "1", "2", "-3", "7", "32767"],
    "int4": ["0", "1", "2", "3", "-5", "100", "46341", "-2147483648"],
    "int8": ["0", "1", "3", "-7", "3037000500", "9223372036854775807"],
    "float4": ["0", "1.5", "-0.1", "3e38", "NaN"],
    "float8": ["0", "-0", "0.1", "2.5", "-1e308", "Infinity", "NaN"],
    "numeric": [*NUMERICS, "NaN", "Infinity", "-Infinity"],
    "text": ["", "a", "a ", "A", "ab", "abc", "12", "größe", "b" * 130],
    "bpchar": ["", "a", "a  ", "ab", "b", "a" + " " * 20],
    "bool": ["true", "false"],
    "date": ["2000-01-01", "1999-12-31", "2024-02-29", "infinity"],
    "timestamp": ["2000-01-01", "2000-01-01 00:00:01", "-infinity"],
    "int4[]": ["{}", "{1}", "{1,2,3}", "{2,NULL}", "{{1,2},{3,4}}"],
}
INTEGERS = ["int2", "int4", "int8"]
NUMBERS = [*INTEGERS, "float4", "float8", "numeric"]

# In a form, <type> is an expression, <T> one of the form's own type, <U> one of some other type, and
# [U] a literal. <N> is a number that names a side effect.
FOR_ANY = [
    "case when <bool> then <T> else <T> end",
    "case when <bool> then <T> when <bool> then <T> end",
    "case <U> when <U> then <T> when [U] then <T> else <T> end",
    "coalesce(<T>, <T>)",
    "nullif(<T>, <T>)::{T}",
    "greatest(<T>, <T>)",
    "note(<N>, <T>)",
    "note_strictly(<N>, <T>)",
    "(select <T>)",
    "(select <T> from generate_series(1, 2) g where g > <int4> limit 1)",
    "(<T>::text)::{T}",
]
FOR_NUMBERS = [
    "(<T> + <T>)",
    "(<T> - <T>)",
    "(<T> * <T>)",
    "(<T> * [T])",
    "(<T> / [T])",
    "(- <T>)",
    "abs(<T>)",
]
FORMS = {
    "bool": [
        *(
            f"(<U> {it} <U>)"
            for it in ["=", "<>", "<", "<=", ">", ">=", "is distinct from", "is not distinct from"]
        ),
        *(f"(<U> {it} [U])" for it in ["=", "<>", "<", ">="]),
        *(f"(<bool> is {it})" for it in ["true", "not true", "false", "not false", "unknown"]),
        *(f"((<U>, <int4>) {it} (<U>, <int4>))" for it in ["<", "<=", ">", ">="]),
        *["(<bool> and <bool>)", "(<bool> or <bool>)", "(not <bool>)"] * 2,
        "(<bool> and <bool> and <bool>)",
        "(<bool> or <bool> or <bool>)",
        "(<U> is null)",
        "(<U> is not null)",
        "(row(<U>, <int4>) is null)",
        "(<U> in ([U], [U], [U]))",
        "(<U> not in ([U], [U]))",
        "(<int4> in (" + ", ".join(["[int4]"] * 10) + "))",
        "(<int4> = any (<int4[]>))",
        "(<int4> < all (<int4[]>))",
        "(<text> like [text] || '%')",
        '(<text> collate "POSIX" = [text])',
        "(<date> <= <timestamp>)",
        "(<int4> in (select g from generate_series(1, 3) g))",
    ],
    "int4": [
        "length(<text>)",
        "(<int4[]>)[<int2>]",
        "<int8>::int4",
        "(<int4> % [int4])",
        "<int4>::small::int4",
        "(<date> - <date>)",
        "(row(<int4>, <text>)::pair).first",
    ],
    "int8": ["(<int4> + <int8>)", "<int2>::int8", "<numeric>::int8"],
    "float8": [
        "<numeric>::float8",
        "(<float4> * <float8>)",
        "(<float8> * <float8> + <float8>)",
        "sqrt(<float8>)",
    ],
    "numeric": [
        "<int4>::numeric",
        "round(<numeric>, 2)",
        "(<numeric> * (1 - <numeric>))",
        "<numeric>::numeric(12, 2)",
    ],
    "text": [
        "(<text> || <text>)",
        "upper(<text>)",
        "substr(<text>, <int2>, 2)",
        "<U>::text",
        "concat(<U>, <int4>)",
        "left(wide, <int2>)",
    ],
    "date": ["(<date> + <int4>)"],
    "int4[]": ["array[<int4>, <int4>]", "(<int4[]> || <int4>)", "<int4[]>::int8[]::int4[]"],
}
AGGREGATES = [
    "count(*)",
    "count(<U>)",
    "count(distinct <U>)",
    *(f"{name}(<{kind}>)" for name in ["sum", "avg", "max"] for kind in NUMBERS),
    *["sum(<numeric>)", "avg(<numeric>)"] * 2,
    "min(<text>)",
    "bool_and(<bool>)",
    "var_pop(<numeric>)",
    "corr(<float8>, <float8>)",
    "sum(<int4>) filter (where <bool>)",
    "string_agg(<text>, <text> order by id)",
    "sum(<int4> order by 1)",
    "array_agg(<int4>)",
]
# In these, <A> is an aggregate.
QUERIES = [
    "select id from {table} where <bool>",
    "select <U>, <numeric> from {table} where <bool> and <bool>",
    "select <U>, <bool>, t.* from {table} t where id > [int2]",
    "select <bool>, added, ctid from {table} t where <bool>",
    "select <A>, <A> from {table}",
    "select <A>, <A> from {table} where <bool> group by <bool>, c_int2 having count(*) > [int2]",
    "select c_bpchar, c_int2, c_text, <A> from {table} group by rollup (c_text, c_bpchar, c_int2)",
    "select <U>, sum(<int4>) over (partition by c_bool order by id) from {table}",
    "select <U> from (select * from {table} order by c_int4, id offset 1) t where <bool>",
    "select <U>, other from {table} left join (select id other, c_int4 k, c_text s from {table} offset 0) j on k = c_int4 and s = c_text and <bool>",
    "select distinct c_bpchar, c_numeric, <bool> from {table}",
]
FUNCTIONS = """
    create domain small as int4 check (value < 1000) not null;
    create type pair as (first int4, second text);
    -- A sequence keeps its value after an error, so it has the order of all side effects until then.
    create function note(effect int, value anyelement) returns anyelement language plpgsql as $$
    begin
        perform setval('effects', 1 + (currval('effects') * 31 + effect) % 1000000007);
        return value;
    end $$;
    create function note_strictly(effect int, value anyelement) returns anyelement strict
    language plpgsql as $$ begin return note(effect, value); end $$;
    create function outcome(query text) returns text language plpgsql as $$
    declare result text;
    begin
        perform setval('effects', 1);
        begin
            execute 'select string_agg(r::text, chr(10)) from (' || query || ' offset 0) r' into result;
        exception when others then
            result := 'error ' || sqlstate || ': ' || sqlerrm;
        end;
        return concat(result, chr(10), 'effects: ', currval('effects'));
    end $$"""
_HOLE = re.compile(r"<(\w+(?:\[\])?)>|\[(T|U)\]")
_LITERAL = re.compile(r"\[(" + "|".join(map(re.escape, LITERALS)) + r")\]")


def column_of(kind: str) -> str:
    return "c_" + kind.replace("[]", "s")


class Generator:
    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)
        self._fillers = [self.chance.choice(list(FILLERS)) for _ in LITERALS]

    def literal(self, kind: str, nulls: float = 0.03) -> str:
        text = f"'{self.chance.choice(LITERALS[kind])}'"
        return f"({'null' if self.chance.random() < nulls else text}::{kind})"

    def table(self, name: str) -> str:
        """The statements that make and fill it."""
        chance, fillers = self.chance, list(self._fillers)
        for _ in range(chance.randrange(3)):
            fillers[chance.randrange(len(fillers))] = chance.choice(list(FILLERS))
        pairs = list(zip(fillers, LITERALS, strict=True))
        columns = (
            f"f{i} {filler}, {column_of(kind)} {kind}" for i, (filler, kind) in enumerate(pairs)
        )
        lines = [f"create table {name} (id int4 not null, wide text, {', '.join(columns)})"]
        # Short, long, compressed, and stored apart.
        wide = [
            "'w'",
            "repeat('w', 200)",
            "repeat('wide', 2000)",
            "(select string_agg(md5(g::text), '') from generate_series(1, 150) g)",
        ]
        for row in range(16):
            if row == 10:
                lines.append(f"alter table {name} add added int8 not null default 42")
            nulls = chance.choice([0, 0, 0.2])
            values = (
                f"{'null' if chance.random() < nulls else FILLERS[filler]}, {self.literal(kind, nulls)}"
                for filler, kind in pairs
            )
            lines.append(
                f"insert into {name} select i, {chance.choice(wide)}, {', '.join(values)} from (select {row} i) s"
            )
        return ";\n".join(lines)

    def alteration(self, name: str) -> str:
        chance, filler = self.chance, self.chance.choice(list(FILLERS))
        column = f"f{chance.randrange(len(LITERALS))}"
        value = re.sub(r"\bi\b", "id", FILLERS[filler])
        return chance.choice(
            [
                f"alter table {name} drop if exists {column}",
                f"alter table {name} alter {column} type {filler} using {value}",
                f"alter table {name} add x{chance.randrange(10**6)} text default 'more'",
                f"update {name} set added = added + 1 where id % 3 = 0",
            ]
        )

    def _expand(self, form: str, own: str, depth: int) -> str:
        other = self.chance.choice([it for it in LITERALS if it != "int4[]"])

        def fill(hole: re.Match[str]) -> str:
            name = hole[1] or hole[2]
            kind = {"T": own, "U": other}.get(name, name)
            if name == "N":
                return str(self.chance.randrange(1000))
            if name == "A":
                return self._expand(self.chance.choice(AGGREGATES), own, depth - 1)
            return f"[{kind}]" if hole[2] else self._expression(kind, depth)

        return _HOLE.sub(fill, form.replace("{T}", own))

    def _expression(self, kind: str, depth: int) -> str:
        if depth <= 0 or self.chance.random() < 0.15:
            return f"[{kind}]" if self.chance.random() < 0.2 else column_of(kind)
        forms = FORMS.get(kind, []) + (FOR_NUMBERS if kind in NUMBERS else [])
        form = self.chance.choice(forms if forms and self.chance.random() < 0.7 else FOR_ANY)
        return f"({self._expand(form, kind, depth - 1)})"

    def template(self) -> str:
        return self._expand(self.chance.choice(QUERIES), "int4", self.chance.choice([1, 2, 2, 3]))

    def query(self, template: str, table: str) -> str:
        return _LITERAL.sub(lambda it: self.literal(it[1]), template.replace("{table}", table))
