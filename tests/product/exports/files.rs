//! Sources and targets other than databases, and the stages that run commands.

use super::{ANY_NODES, SALES, exported, gives, sales, source, target, through};

const FORMAT: &str = "meta SchemaFormat = final_delim=end, delim=',', quote=none";

#[test]
fn a_bad_record_is_dropped_saved_and_counted_unless_the_stage_says_fail() {
    let design = |more: &str| {
        format!("job J | stage S PxCopy | {} | {more} | {}", sales("S"), target("out", "S", "col id integer"))
    };
    let files = [("sales.txt", "\u{FEFF}1,a,7\noops,b,8\n2,c,9\n")];
    let sandbox =
        gives(&design("set rejects = continue | set stripbom = stripbom"), &files, ANY_NODES, &[("out.out", "! 1 2")]);
    let log = sandbox.tutti("run J.dsx --nodes 1").succeeded().stderr;
    assert!(log.contains("1 row was dropped"), "{log}");
    let directory = log.split_once("Dropped rows are in ").unwrap().1.split_once(". ").unwrap().0;
    let saved =
        std::fs::read_dir(directory).unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    assert!(saved.collect::<String>().contains("oops,b,8"));
    exported(&design("set rejects = fail | set stripbom = stripbom"), &files).tutti("run J.dsx").failed_with("oops");
}

#[test]
fn a_pattern_may_be_several_and_files_pass_through_filters() {
    let reading = |options: &str, columns: &str| {
        format!(
            "job J | stage F PxSequentialFile | stage S PxCopy | link rows F S | {options} | {FORMAT} | col n integer{columns} | {}",
            target("out", "S", &format!("col n integer{columns}"))
        )
    };
    let files = [("a1.txt", "n\n1\n2\n"), ("b1.txt", "n\n3\n")];
    let pattern = "set selection = pattern | set filepattern = [filepattern=a?.txt b*.txt] | set firstLineColumnNames = firstLineColumnNames";
    let named = reading(&format!("{pattern} | set sourceNameField = file | set first = 1"), " | col file varchar");
    gives(&named, &files, ANY_NODES, &[("out.out", "1,a1.txt 3,b1.txt")]);
    let ended = exported(&reading(&pattern.replace("a?", "$DIR/a?"), ""), &[]).tutti("check J.dsx");
    assert!(ended.status == Some(2) && ended.stdout.contains("a shell's variables"), "{}", ended.stdout);
    let filtered = reading("set file = [file =a1.txt] | set filter = sed 1d", "") + " | set filter = sort -r";
    gives(&filtered, &files, &[""], &[("out.out", "! 2 1")]);
}

#[test]
fn a_filter_changes_nothing_about_which_files_are_read_or_written() {
    let design = |options: &str| {
        let reading = format!("link rows F S | set filter = sed 1d | {options} | {FORMAT} | col n integer");
        format!(
            "job J | stage F PxSequentialFile | stage S PxCopy | {reading} | {}",
            target("out", "S", "col n integer")
        )
    };
    let files = [("a 1.txt", "n\n1\n"), ("b.txt", "n\n2\n"), ("out.out", "old")];
    let (named, pattern) = ("set file = [file=a 1.txt; file=b.txt]", "set selection = pattern | set filepattern = ");
    gives(&design(named), &files, &[""], &[("out.out", "! 1 2")]);
    gives(&design(&format!("{named} | set missingFile = okay")), &files[1..], &[""], &[("out.out", "2")]);
    gives(&design(&format!("{pattern}b*.txt c*.txt")), &files, &[""], &[("out.out", "2")]);
    let creating = design("set file = b.txt").replace("overwrite = overwrite", "overwrite = create | set filter = cat");
    for (design, file) in [
        (design(named), "a 1.txt"),
        (design(&format!("{pattern}c*.txt | set missingFile = error")), "c*.txt"),
        (creating, "out.out"),
    ] {
        let sandbox = exported(&design, &files[1..]);
        sandbox.tutti("run J.dsx").failed_with(file);
        assert_eq!(sandbox.read("out.out"), "old");
    }
}

#[test]
fn every_row_is_dealt_to_some_file_by_modulus() {
    let design = format!(
        "job J | stage S PxCopy | {} | col n integer? | {} | meta Part/Col = modulus -key n",
        source("rows", "S"),
        target("out", "S", "col n integer?").replace("[file=out.out]", "[file=even.out; file=odd.out]")
    );
    let expected = [("even.out", "-2 NULL 4"), ("odd.out", "-1 3")];
    gives(&design, &[("rows.txt", "-2\n-1\nNULL\n3\n4\n")], ANY_NODES, &expected);
}

#[test]
fn a_parameter_is_pasted_into_text_as_it_is_written() {
    let design = format!(
        "job J | param Batch 2 = 007 | param Rate 3 = 2.0 | stage S CTransformerStage | {} | col n integer | {}",
        source("rows", "S"),
        target("out", "S", "col n integer = rows.n * Rate + Batch").replace("out.out", "v$#Batch#_#Rate#.out")
    );
    gives(&design, &[("rows.txt", "5\n")], &[""], &[("v$007_2.0.out", "17")]);
}

#[test]
fn a_map_names_the_encoding_of_a_file_and_means_nothing_elsewhere() {
    let design = format!(
        "job J | stage S CTransformerStage | field NLSMapName = ISO-8859-1 | {} | col word varchar | set nls_map_name = ASCL_MS949 | {}",
        source("rows", "S"),
        target("out", "S", "col word varchar")
    );
    let sandbox = exported(&design, &[]);
    sandbox.write("rows.txt", b"\xC7\xD1\n");
    sandbox.tutti("run J.dsx").succeeded();
    assert_eq!(sandbox.read("out.out"), "한\n");
}

#[test]
fn commands_give_filter_pack_and_take_rows() {
    let column = "col n integer";
    let design = format!(
        "job J | stage From PxExternalSource | stage F PxExternalFilter | set command = sort | set args = -r
         stage Z PxCompress | stage U PxExpand | stage E PxEncode | set command = gzip | stage D PxDecode | set command = gzip -d
         stage To PxExternalTarget | link a From F | set source = [source=seq 2; source=echo 5] | {FORMAT} | {column}
         link b F Z | {column} | link c Z U | link d U E | {column} | link e E D | link f D To | {column}
         into | set destination = [destination=cat > out.out] | {FORMAT}"
    );
    gives(&design, &[], &["--nodes 1"], &[("out.out", "! 5 2 1")]);
}

#[test]
fn file_sets_are_written_read_and_looked_up() {
    let design = format!(
        "job Keep | stage C PxCopy | stage F PxFileSet | stage K PxLookupFileSet | stage M PxWriteRangeMap | {}
         link a C F | into | set fileset = all.fs | link b C K | into | set save = keys.fs | set key = [key=amount]
         link c C M | into | set rangemap = r.map | set key = [key=id]
         job J | stage F PxFileSet | stage K PxLookupFileSet | stage L PxLookup | link all F L | set fileset = all.fs | col id integer
         link keys K L | set fileset = keys.fs | col amount integer? | with KeyExpression = all.id | col name varchar(5)
         into | field LinkType = 2 | field LookupFail = drop | {}",
        sales("C"),
        target("out", "L", "col id integer = all.id | col name varchar = keys.name")
    );
    let sandbox = exported(&design, &[("sales.txt", "1,a,2\n2,b,7\n")]);
    sandbox.tutti("run J.dsx --job Keep --nodes 2").succeeded();
    sandbox.tutti("run J.yaml --nodes 3").succeeded();
    assert_eq!(sandbox.read("out.out"), "2,a\n");
}

#[test]
fn a_column_import_rejects_what_it_cannot_split() {
    let split =
        through("PxColumnImport | set field = name | set schema = [schema=n]", &format!("col n integer | {FORMAT}"));
    let design = format!("{split} | {} | field LinkType = 3", target("bad", "S", "col name varchar"));
    gives(&design, &[("sales.txt", "1,12,0\n2,x,0\n")], &[""], &[("out.out", "12"), ("bad.out", "x")]);
    gives(&split, &[SALES], &[""], &[("out.out", "")]);
}

#[test]
fn xml_input_makes_a_row_of_each_repeating_element() {
    let path = |name: &str, ty: &str, path: &str| format!("col {name} {ty} | with Description = /o:order/{path}");
    let lines = format!(
        "set inherit_properties = 1 | col file varchar | {} | {} | with KeyPosition = 1 | {}",
        path("id", "integer", "@id"),
        path("sku", "varchar", "o:line/@sku"),
        path("note", "varchar?", "o:line/o:note/text()")
    );
    let head = format!("set inherit_properties = 1 | {} | with KeyPosition = 1", path("id", "integer", "@id"));
    let design = format!(
        "job J | stage X XMLInputPX | set namespace_declaration = xmlns:o=\"urn:o\" | {} | col file varchar
         into | set xml_source_column = file | set xml_text = URL | {} | {} | {}",
        source("files", "X"),
        target("out", "X", &lines),
        target("heads", "X", &head),
        target("bad", "X", "set is_reject_link = 1 | col file varchar")
    );
    let order = "<order xmlns='urn:o' id='7'><line sku='a'><note>x</note><note>y</note></line><line sku='b'/></order>";
    let files = [("files.txt", "a.xml\nb.xml\n"), ("a.xml", order), ("b.xml", &order[..order.len() - 3])];
    gives(
        &design,
        &files,
        ANY_NODES,
        &[("out.out", "! a.xml,7,a,x a.xml,7,b,NULL"), ("heads.out", "7"), ("bad.out", "b.xml")],
    );
}

#[test]
fn a_complex_flat_file_is_written_and_read_by_its_stages_items() {
    let items = "set filename = rows.dat | set byteorder = big_endian | set recordtype = VB
         col id integer(4) | with NativeType = BINARY | with LevelNo = 5 | col name char(2) | with NativeType = CHARACTER | with LevelNo = 5
         col amount decimal(3,1) | with NativeType = DISPLAY_NUMERIC | with LevelNo = 5 | with SignIndicator = S | with SignOption = 3";
    let design = format!(
        "job Write | stage F PxCFF | set writeoption = overwrite | {items} | {} | col id integer | col name char(2) | col amount decimal(3,1)
         job J | stage F PxCFF | {items} | {}",
        source("rows", "F"),
        target("out", "F", "col amount decimal(3,1) | col id integer")
    );
    let sandbox = exported(&design, &[("rows.txt", "258,AB,-1.5\n")]);
    sandbox.tutti("run J.dsx --job Write").succeeded();
    assert_eq!(
        std::fs::read(sandbox.path("rows.dat")).unwrap(),
        b"\0\x10\0\0\0\x0C\0\0\x01\x02\xC1\xC2\x60\xF0\xF1\xF5"
    );
    sandbox.tutti("run J.xml --job J").succeeded();
    assert_eq!(sandbox.read("out.out"), "-01.5,258\n");
}

#[test]
fn a_command_gets_the_columns_in_its_links_order() {
    let design = format!(
        "job J | stage C PxCopy | stage F PxExternalFilter | set command = head -1 | {}
         link turned C F | col amount integer? | col name varchar(5) | col id integer | {}",
        sales("C"),
        target("out", "F", "col a varchar | col b varchar | col c varchar")
    );
    gives(&design, &[("sales.txt", "1,a,7\n")], &[""], &[("out.out", "7,a,1")]);
}

#[test]
fn a_projects_variables_choose_the_encoding_and_the_handling_of_nulls() {
    let design = format!(
        "job J | param $APT_IMPEXP_CHARSET 0 = ISO-8859-1 | stage S CTransformerStage | {} | {}",
        sales("S"),
        target("out", "S", "col name varchar = Len(sales.name) | col n integer? = sales.amount + 1")
    );
    let settings = "[EnvVarValues]\n\"APT_TRANSFORM_COMPILE_OLD_NULL_HANDLING\"\\1\\\"1\"\n";
    let sandbox = exported(&design, &[("sales.txt", "1,é,7\n2,b,NULL\n"), ("DSParams", settings)]);
    for (arguments, rows) in [("", "2,8\n1,NULL\n"), ("--dsparams DSParams -p APT_IMPEXP_CHARSET=UTF-8", "1,8\n")] {
        sandbox.tutti(&format!("run J.dsx {arguments}")).succeeded();
        assert_eq!(sandbox.read("out.out"), rows);
    }
}
