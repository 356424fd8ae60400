; The captures are explained in spans.py.

(function_declaration) @func @documented

; Functions assigned to a name. `local` goes with them.
[
  (assignment_statement (expression_list . value: (function_definition) .))
  (field name: (_) value: (function_definition))
] @func @documented

(variable_declaration (assignment_statement) @wrapped) @wrapper

(function_call
  name: (identifier) @_name
  arguments: (arguments . (string) . (function_definition))
  (#any-of? @_name "it" "test")) @test
