; The captures are explained in spans.py.

(file_scoped_namespace_declaration "namespace" @pkg ";" @last)

[
  (method_declaration)
  (constructor_declaration)
  (destructor_declaration)
  (operator_declaration)
  (conversion_operator_declaration)
  (local_function_statement)
  (indexer_declaration)
  (property_declaration value: (arrow_expression_clause))
  (property_declaration accessors: (accessor_list (accessor_declaration body: (_))))
] @func @documented

[(class_declaration) (struct_declaration) (record_declaration)] @class @documented

[(interface_declaration) (enum_declaration) (delegate_declaration)] @type @documented

[(property_declaration) (field_declaration) (event_field_declaration)] @documented

(method_declaration
  (attribute_list (attribute name: (_) @_name))
  (#match? @_name "(^|\\.)(Fact|Theory|Test|TestCase|TestCaseSource|(Data)?TestMethod)$")) @test
