; The captures are explained in spans.py.

[
  (function_declaration)
  (protocol_function_declaration)
  (init_declaration)
  (deinit_declaration)
  (subscript_declaration)
  (property_declaration computed_value: (_))
] @func @documented

(class_declaration declaration_kind: ["class" "struct" "actor" "extension"]) @class @documented

[
  (class_declaration declaration_kind: "enum")
  (protocol_declaration)
  (typealias_declaration)
] @type @documented

(function_declaration name: (simple_identifier) @_name (#match? @_name "^test($|[^a-z])")) @test

(function_declaration (modifiers (attribute) @_name) (#match? @_name "^@Test\\b")) @test
