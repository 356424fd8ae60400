; The captures are explained in spans.py.

[(function_definition) (macro_definition)] @func

; The short form, `f(x) = 1`.
(assignment
  .
  [
    (call_expression)
    (typed_expression . (call_expression))
    (where_expression . [(call_expression) (typed_expression . (call_expression))])
  ]) @func

[(struct_definition) (abstract_definition) (primitive_definition)] @type

; `@inline` and the like go with the definition.
(macrocall_expression (macro_argument_list . (_) @wrapped .)) @wrapper

(macrocall_expression
  (macro_identifier) @_name
  (#any-of? @_name "@testset" "@testitem")) @test

; A docstring is a string that stands alone in a file or a module.
[(source_file (string_literal) @comment) (module_definition (string_literal) @comment)]
