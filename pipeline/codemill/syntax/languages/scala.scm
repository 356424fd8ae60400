; The captures are explained in spans.py.

(package_clause !body) @pkg

[(function_definition) (function_declaration)] @func @documented

[(class_definition) (object_definition) (package_object)] @class @documented

[(trait_definition) (enum_definition) (type_definition)] @type @documented

(function_definition (annotation name: (_) @_name) (#eq? @_name "Test")) @test

(call_expression
  function: (call_expression function: (identifier) @_name arguments: (arguments . (string)))
  arguments: [(block) (colon_argument)]
  (#any-of? @_name "test" "it")) @test
