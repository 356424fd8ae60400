; inherits: c-family

[(class_specifier name: (_) body: (_)) (struct_specifier name: (_) body: (_))] @class @documented

[(alias_declaration) (concept_definition)] @type @documented

[(template_declaration (_) @wrapped .) (friend_declaration (function_definition) @wrapped)] @wrapper

(template_declaration [(class_specifier) (struct_specifier) (union_specifier)] @wrapped) @wrapper

; GoogleTest's and Boost's macros read as functions without a type.
(function_definition
  !type
  declarator: (function_declarator declarator: (identifier) @_name)
  (#match? @_name "^((TYPED_)?TEST(_[FP])?|BOOST_(AUTO|FIXTURE)_TEST_CASE)$")) @test
