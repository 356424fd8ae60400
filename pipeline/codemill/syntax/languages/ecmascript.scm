; What JavaScript and TypeScript share. The captures are explained in spans.py.

[
  (function_declaration)
  (generator_function_declaration)
  (method_definition)
  (function_expression name: (_))
  (generator_function name: (_))
] @func

[(class_declaration) (class name: (_))] @class

; Functions and classes assigned to a name, or exported as the default.
[
  (variable_declarator value: [(arrow_function) (function_expression) (generator_function)] @definition)
  (assignment_expression right: [(arrow_function) (function_expression) (generator_function)] @definition)
  (augmented_assignment_expression right: [(arrow_function) (function_expression) (generator_function)] @definition)
  (pair value: [(arrow_function) (function_expression) (generator_function)] @definition)
  (export_statement value: [(arrow_function) (function_expression) (generator_function)] @definition)
  (variable_declarator value: (parenthesized_expression [(arrow_function) (function_expression) (generator_function)] @definition))
  (assignment_expression right: (parenthesized_expression [(arrow_function) (function_expression) (generator_function)] @definition))
] @func

[
  (variable_declarator value: (class) @definition)
  (assignment_expression right: (class) @definition)
  (pair value: (class) @definition)
  (export_statement value: (class) @definition)
] @class

; `const` and `export` go with the one definition that they introduce.
[
  (lexical_declaration . (variable_declarator) @wrapped . (comment)* .)
  (variable_declaration . (variable_declarator) @wrapped . (comment)* .)
  (export_statement declaration: (_) @wrapped)
] @wrapper

; A test has a title or a body, which sets it apart from a call of some predicate named `test`.
(call_expression
  function: [
    (identifier) @_name
    (member_expression object: (identifier) @_name)
    (call_expression function: (member_expression object: (identifier) @_name))
    (call_expression function: (member_expression object: (member_expression object: (identifier) @_name)))
  ] @_callee
  arguments: [
    (arguments . [(string) (template_string)])
    (arguments [(arrow_function) (function_expression)])
  ]
  (#any-of? @_name "test" "it")
  (#match? @_callee "^\\w+(\\.(only|skip|todo|concurrent|failing|serial))*($|\\.each\\b)")) @test

((comment) @comment (#match? @comment "^/\\*\\*[^*/]"))
