"""What each filter, condition and form of Ruby makes of a row. The expected values follow the plugins' own source."""

from decimal import Decimal

import pytest

from idlegap.logstash.config.grammar import parse
from idlegap.logstash.pipeline import UNKNOWN, Pipeline
from idlegap.logstash.replay.events import NotKnownError
from idlegap.logstash.replay.filters import LookupFailedError
from idlegap.logstash.replay.replay import Replay, events_of
from idlegap.logstash.sync.sync import Sync

VARIANTS = [
    {"sku": "b", "price": Decimal("19.90")},
    {"sku": "a", "price": Decimal("5.25")},
    {"sku": "c", "price": None},
]


def rows_of(lookup, values):
    if values["key"] == 3:
        raise NotKnownError
    if values["key"] == 4:
        raise LookupFailedError
    return [dict(variant) for variant in VARIANTS] if values["key"] == 1 else []


def writes(filters, *rows, output="elasticsearch {}", poller=""):
    sections = dict(parse(f"input {{ jdbc {{ {poller} }} }} filter {{ {filters} }} output {{ {output} }}", "a.conf"))
    pipeline = Pipeline(sections["input"], sections["filter"], sections["output"])
    events = events_of(pipeline.inputs[0], [dict(row) for row in rows], 0)
    return list(Replay(pipeline, Sync((pipeline,)).lookups, rows_of).writes(events, is_last=True))


def documents(filters, *rows, **parts):
    return [write.event.fields for write in writes(filters, *rows, **parts)]


@pytest.mark.parametrize(
    ("options", "row", "expected"),
    [
        # Its own order, not the file's: a copy comes last, and add_field after that.
        ('copy => {a => b} uppercase => [b] add_field => {c => "%{b}"}', {"a": "x"}, {"a": "x", "b": "x", "c": "x"}),
        ("uppercase => [b] rename => {a => b}", {"a": "x"}, {"b": "X"}),
        ("rename => {a => b} rename => {c => d}", {"a": 1, "c": 2}, {"b": 1, "d": 2}),
        ('rename => ["a", "[b][c]"]', {"a": None}, {"b": {"c": None}}),
        ('rename => {a => "b.c"}', {"a": 1}, {"b.c": 1}),
        ("add_field => {a => y}", {"a": "x"}, {"a": ["x", "y"]}),
        ('add_field => {b => "%{a}-%{none}"}', {"a": [1, True]}, {"a": [1, True], "b": "1,true-%{none}"}),
        ('add_field => {b => "%{+YYYY}"}', {}, {"b": UNKNOWN}),
        ("update => {a => x b => x} replace => {c => x}", {"a": None}, {"a": "x", "c": "x"}),
        ("coerce => {a => x b => x}", {"a": None}, {"a": "x"}),
        ("convert => {a => integer b => float}", {"a": "1,234.9", "b": [True, None]}, {"a": 1234, "b": [1.0, None]}),
        ("convert => {a => float_eu b => string}", {"a": "1.234,5", "b": 7}, {"a": 1234.5, "b": "7"}),
        ("convert => {a => boolean b => boolean}", {"a": "", "b": 2}, {"a": False, "b": 2}),
        ("convert => {a => integer}", {"a": "2026-01-01T00:00:00.000Z"}, {"a": UNKNOWN, "tags": UNKNOWN}),
        (r'gsub => [a, "(\w+)-(\d)", "\2/\1"] strip => [a]', {"a": " né-1 ab-2 "}, {"a": "né-1 2/ab"}),
        ('gsub => [a, "[[:alpha:]]", ""]', {"a": "x"}, {"a": UNKNOWN}),
        ('split => {a => "," b => " " c => ","}', {"a": ",x,,", "b": " x  y", "c": ""}, {"a": ["", "x"], "b": ["x", "y"], "c": []}),
        ('join => {a => "|"} capitalize => [a]', {"a": ["aB", 1]}, {"a": "Ab|1"}),
        ("merge => {a => b}", {"a": "x", "b": ["y"]}, {"a": ["x", "y"], "b": ["y"]}),
        ('remove_field => ["[a][b]", "c%{n}"]', {"a": {"b": 1}, "c1": 1, "n": 1}, {"a": {}, "n": 1}),
    ],
)  # fmt: skip
def test_mutate(options, row, expected):
    assert documents(f"mutate {{ {options} }}", row) == [expected]


@pytest.mark.parametrize(
    ("condition", "value", "holds"),
    [
        ("[a]", 0, True),
        ("[a]", "", False),
        ("[a]", False, False),
        ("![a]", None, True),
        ("[a] == 1", 1, True),
        ('[a] == "1"', 1, False),
        ("[a] == 1", True, False),
        ("[a] != 1", None, True),
        ("[a] >= 9.5", Decimal("9.50"), True),
        ('[a] in ["x", "y"]', "y", True),
        ('[a] in ["x"]', "x", False),  # Logstash reads a list of one as a field's name
        ("[a] not in [1, 2]", 2, False),
        ('"am" in [a]', "lamp", True),
        ('"am" in [a]', ["lamp"], False),
        ("[a] =~ /^l.*p$/", "lamp", True),
        ('[a] !~ "1"', 1, True),
        ("[a][0][b] == 2 or [c] and [d]", [{"b": 2}], True),
    ],
)
def test_conditions(condition, value, holds):
    assert documents(f"if {condition} {{ drop {{}} }}", {"a": value}) == ([] if holds else [{"a": value}])


def test_what_an_unknown_condition_decides_is_unknown_and_nothing_else():
    branch = "if [a] > 1 { mutate { add_field => {b => x c => z} } } else { mutate { add_field => {b => y c => z} } }"
    assert documents(branch, {"a": None}) == [{"a": None, "b": UNKNOWN, "c": "z"}]
    (write,) = writes("grok { match => {a => '%{WORD:b}'} } if [b] { drop {} }", {"a": "x"})
    assert (write.event.fields, write.event.may_be_dropped) == ({"a": "x", "b": UNKNOWN}, True)


@pytest.mark.parametrize(
    ("filters", "row", "expected"),
    [
        ("json { source => a target => b remove_field => a }", {"a": "[1.50]"}, [{"b": [Decimal("1.50")]}]),
        ("json { source => a remove_field => a }", {"a": '{"b": 1}'}, [{"b": 1}]),
        ("json { source => a target => b remove_field => a }", {"a": None}, [{"a": None}]),
        ("json { source => a target => b remove_field => a }", {"a": "{"}, [{"a": "{", "tags": ["_jsonparsefailure"]}]),
        ("json { source => a target => b skip_on_invalid_json => true }", {"a": "{"}, [{"a": "{"}]),
        ("split { field => a }", {"a": [{"b": 1}, None, {"b": 2}]}, [{"a": {"b": 1}}, {"a": {"b": 2}}]),
        ("split { field => a terminator => ',' target => b }", {"a": "x,y"}, [{"a": "x,y", "b": "x"}, {"a": "x,y", "b": "y"}]),
        ("clone { clones => [x] ecs_compatibility => disabled }", {}, [{}, {"type": "x"}]),
        ("prune { whitelist_names => ['^a$'] }", {"a": 1, "ab": 2}, [{"a": 1}]),
        ("translate { source => a target => b dictionary => {'1' => x} fallback => y }", {"a": 2}, [{"a": 2, "b": "y"}]),
        ("jdbc_streaming { parameters => {key => id} target => v }", {"id": 1}, [{"id": 1, "v": VARIANTS}]),
        (
            "jdbc_streaming { parameters => {key => id} target => v default_hash => {sku => none} }",
            {"id": 2},
            [{"id": 2, "v": [{"sku": "none"}], "tags": ["_jdbcstreamingdefaultsused"]}],
        ),
    ],
)  # fmt: skip
def test_other_filters(filters, row, expected):
    assert documents(filters, row) == expected


def test_an_inputs_own_options():
    poller = "type => lamp tags => [x] add_field => {shop => north} target => '[row]'"
    assert documents("", {"a": 1}, poller=poller) == [{"row": {"a": 1}, "type": "lamp", "tags": ["x"], "shop": "north"}]


def test_outputs_follow_their_conditions():
    output = """if [gone] { elasticsearch { action => delete document_id => "%{id}" index => "a-%{+YYYY}" } }
                else { stdout {} opensearch { document_id => "p%{id}" index => "%{kind}s" } }"""
    found = writes("", {"id": 1, "gone": True}, {"id": 2, "gone": False, "kind": "lamp"}, output=output)
    assert [(write.action, write.index, write.id) for write in found] == [
        ("delete", "a-*", "1"),
        ("index", "lamps", "p2"),
    ]


def ruby(code, **row):
    return documents(f"ruby {{ code => '{code}' }}", {"v": VARIANTS, **row})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('event.get("v").map { |v| v["price"] }.compact.min', Decimal("5.25")),
        ('event.get("v").sum { |v| v["price"] || 0 }', Decimal("25.15")),
        ('event.get("v").select { |v| v["price"]&.positive? }.map { |v| v["sku"].upcase }.sort.join("-")', "A-B"),
        ('event.get("v").any? { |v| v["price"].to_f > 10 } ? "dear" : "cheap"', "dear"),
        ('(event.get("[v][0][price]") * 100).to_i', 1990),
        ("(19.9 * 100).to_i", 1989),
        ("7 / 2 + 2.5.round", 6),
        ('" a, b ,".split(",").map(&:strip).reject(&:empty?)', ["a", "b"]),
        ('"#{event.get("v").size} x".gsub(/\\s+/, "_")', "3_x"),
        ('case event.get("v").length when 0 then "none" when 1, 2 then "few" else "many" end', "many"),
        ('{ lat: 1, "lon" => nil }.compact', {"lat": 1}),
        ('JSON.parse("[1]").first', 1),
        ("Time.now.to_i", UNKNOWN),
        ('event.get("v").inject(0) { |sum, v| sum + 1 }', UNKNOWN),
        ('event.get("none").size', UNKNOWN),
        ('`touch x`', UNKNOWN),
    ],
)  # fmt: skip
def test_ruby_expressions(expression, expected):
    assert ruby(f'event.set("x", {expression})') == [{"v": VARIANTS, "x": expected}]


def test_what_is_not_read_spoils_only_what_it_touches():
    code = 'n = 0; while n < 3 do n += 1 end; event.set("a", n); event.set("b", 2); event.set("c", 1) if rand > 0.5'
    assert ruby(code) == [{"v": VARIANTS, "a": UNKNOWN, "b": 2, "c": UNKNOWN}]
    (write,) = writes("ruby { code => 'Shop.enrich(event)' }", {"a": 1})
    assert write.event.may_be_changed and write.event.may_be_dropped


def test_ruby_changes_a_copy_until_it_sets_it():
    change = 'v = event.get("v"); v.each { |item| next if item["price"]; item["price"] = 0 }'
    assert ruby(change) == [{"v": VARIANTS}]
    assert ruby(f'{change}; event.set("v", v)')[0]["v"][2] == {"sku": "c", "price": 0}
    assert ruby('event.cancel if event.get("n") == 1', n=1) == []


def test_an_aggregate_gathers_a_tasks_rows_even_if_they_interleave():
    code = """
        map["id"] ||= event.get("id")
        map["skus"] ||= []
        if event.get("sku") != nil && !map["skus"].include?(event.get("sku"))
          map["skus"] << event.get("sku")
        end
        event.cancel()"""
    filters = f"""aggregate {{ task_id => "%{{id}}" code => '{code}' push_previous_map_as_event => true
                    timeout_code => 'event.set("n", event.get("skus").length)' }} mutate {{ add_tag => whole }}"""
    rows = [{"id": 1, "sku": "a"}, {"id": 2, "sku": None}, {"id": 1, "sku": "b"}, {"id": 1, "sku": "a"}]
    assert documents(filters, *rows) == [
        {"id": 1, "skus": ["a", "b"], "n": 2, "tags": ["whole"]},
        {"id": 2, "skus": [], "n": 0, "tags": ["whole"]},
    ]


def test_a_written_list_is_compared_as_text():
    assert documents('if [n] not in ["1", "2"] { drop {} }', {"n": 1}, {"n": 3}, {"n": None}) == [{"n": 1}]


def test_split_keeps_the_empty_item_of_a_lookup_with_no_rows():
    assert documents("split { field => v }", {"v": [{}, None, ""]}) == [{"v": {}}]


def test_translate_in_place_succeeds_without_a_match():
    translate = "translate { source => a target => a dictionary => { x => y } add_field => { b => c } }"
    assert documents(translate, {"a": "z"}) == [{"a": "z", "b": "c"}]


@pytest.mark.parametrize(
    ("options", "row", "expected"),
    [
        ("strip => [a] copy => {b => c} add_field => {d => x}", {"a": [" x", 1], "b": 1}, {"a": [" x", 1], "b": 1, "tags": ["_mutate_error"]}),
        ("rename => {b => c} convert => {a => float} uppercase => [c]", {"a": "n/a", "b": "x"}, {"a": UNKNOWN, "c": UNKNOWN, "tags": UNKNOWN}),
        ("merge => {a => [b, c]} remove_field => [b, c]", {"a": "x", "b": "y", "c": ["z"]}, {"a": ["x", "z"]}),
        ("merge => {a => [b, c]} remove_field => [b, c]", {"a": ["x"], "b": "y", "c": ["z"]}, {"a": ["x", "y", "z"]}),
    ],
)  # fmt: skip
def test_a_failed_operation_ends_a_mutate_and_a_merge_reads_its_field_once(options, row, expected):
    assert documents(f"mutate {{ {options} }}", row) == [expected]


def test_a_number_is_in_a_field_that_equals_it():
    assert documents("if [a] in [b] { drop {} }", {"a": 1, "b": 1}, {"a": 1, "b": 12}) == [{"a": 1, "b": 12}]


def test_an_output_rewrites_its_join_field_and_ignores_an_alias_without_ilm():
    output = (
        'elasticsearch { join_field => kind parent => "%{id}" index => a ilm_rollover_alias => b ilm_enabled => false }'
    )
    (write,) = writes("", {"id": 7, "kind": "variant"}, output=output)
    assert (write.index, write.event.fields["kind"]) == ("a", {"name": "variant", "parent": "7"})


def test_a_failed_lookup_still_adds_its_fields():
    lookup = "jdbc_streaming { parameters => {key => id} target => v add_field => {seen => yes} }"
    assert documents(lookup, {"id": 4})[0]["seen"] == "yes"
