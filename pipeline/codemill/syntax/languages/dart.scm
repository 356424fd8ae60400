; The captures are explained in spans.py.

(library_name) @pkg

; A function's annotations, signature and body lie side by side.
(
  [(function_signature) (getter_signature) (setter_signature) (method_signature)] @func @documented
  .
  (function_body) @last)

(annotation) @decorator

(declaration
  [
    (function_signature)
    (getter_signature)
    (setter_signature)
    (operator_signature)
    (constructor_signature)
    (constant_constructor_signature)
    (redirecting_factory_constructor_signature)
  ]) @func @documented

[
  (class_definition)
  (mixin_declaration)
  (extension_declaration)
  (extension_type_declaration)
] @class @documented

[(enum_declaration) (type_alias)] @type @documented

(expression_statement
  .
  (identifier) @_name
  .
  (selector (argument_part (arguments . (argument (string_literal)))))
  (#any-of? @_name "test" "testWidgets")) @test
