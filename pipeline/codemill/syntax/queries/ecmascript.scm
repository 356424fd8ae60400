; What JavaScript and TypeScript share. The captures are explained in spans.py.

[
  (function_declaration)
  (generator_function_declaration)
  (method_definition)
  (function_expression name: (_))
  (generator_function name: (_))
] @func

[(class_declaration) (class name: (_))] @class

; Functions and classes assigned to a name.
[
  (variable_declarator value: [(arrow_function) (function_expression) (generator_function)] @definition)
  (assignment_expression right: [(arrow_function) (function_expression) (generator_function)] @definition)
  (pair value: [(arrow_function) (function_expression) (generator_function)] @definition)
] @func

[
  (variable_declarator value: (class) @definition)
  (assignment_expression right: (class) @definition)
  (pair value: (class) @definition)
] @class

; `const` and `export` go with the one definition that they introduce.
[
  (lexical_declaration . (variable_declarator) @wrapped .)
  (variable_declaration . (variable_declarator) @wrapped .)
  (export_statement declaration: (_) @wrapped)
] @wrapper

(call_expression function: (identifier) @_name (#any-of? @_name "test" "it")) @test

(call_expression
  function: (member_expression object: (identifier) @_name property: (_) @_variant)
  arguments: (arguments . [(string) (template_string)])
  (#any-of? @_name "test" "it")
  (#any-of? @_variant "only" "skip" "todo" "concurrent" "failing" "serial")) @test

((comment) @comment (#match? @comment "^/\\*\\*[^*/]"))
