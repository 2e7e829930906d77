//! A design as each of the three classic exports spells it.

use std::io::{Cursor, Write};

use super::design::{Object, Record, SQL_TYPES, objects};

/// What a real export has besides its designs.
const OTHER_SECTIONS: &str = r#"COMMENT Appended on some day
BEGIN DSEXECJOB
   Identifier "Compiled"
   BEGIN DSSCRIPT
      Identifier "OshScript.osh"
      TERMINATOR =+=+=+=
END DSEXECJOB
BEGIN DSJOB
=+=+=+=
   END DSSCRIPT
   BEGIN DSBPBINARY
      Identifier "library"
      Size "4"
      B00000 "7F454C46"
   END DSBPBINARY
END DSEXECJOB
BEGIN DSROUTINES
   BEGIN DSRECORD
      Identifier "Routine"
      Source "Ans = \"x\""
   END DSRECORD
END DSROUTINES
"#;

fn escaped(text: &str) -> String {
    let spell = |c: char| match c {
        '\\' => "\\\\".to_owned(),
        '\u{FFFD}' => "\\V".to_owned(),
        '\u{FFFC}' => "\\S".to_owned(),
        '\u{1}'..='\u{3}' => format!("\\({:X})", c as u32),
        _ => c.to_string(),
    };
    text.chars().map(spell).collect()
}

fn marked_up(text: &str) -> String {
    escaped(text).replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;").replace('\n', "&#xA;")
}

pub fn dsx(design: &str) -> String {
    fn block(name: &str, record: &Record) -> String {
        let field = |(key, value): &(String, String)| match value.contains('\n') {
            true => format!("{key} =+=+=+=\n{}\n=+=+=+=\n", escaped(value)),
            false => format!("   {key} \"{}\"\n", escaped(value).replace('"', "\\\"")),
        };
        let member = |(collection, member): &(&str, Record)| {
            format!("   {collection} \"CMember\"\n{}", block("DSSUBRECORD", member))
        };
        let lines = record.fields.iter().map(field).chain(record.members.iter().map(member));
        format!("BEGIN {name}\n{}END {name}\n", lines.collect::<String>())
    }
    let object = |object: &Object| {
        let name = [("job", "DSJOB"), ("container", "DSSHAREDCONTAINER"), ("parameters", "DSPARAMETERSETS")];
        let (_, name) = name.iter().find(|(kind, _)| *kind == object.kind).unwrap();
        let records: String = object.records.iter().map(|record| block("DSRECORD", record)).collect();
        format!("BEGIN {name}\n   Identifier \"{}\"\n{records}END {name}\n{OTHER_SECTIONS}", object.name)
    };
    format!(
        "BEGIN HEADER\n   CharacterSet \"CP1252\"\nEND HEADER\n{}",
        objects(design).iter().map(object).collect::<String>()
    )
}

pub fn xml(design: &str) -> String {
    fn contents(record: &Record) -> String {
        let fields = record.fields.iter().filter(|(key, _)| key != "Identifier" && key != "OLEType");
        let fields = fields.map(|(key, value)| {
            // Here a backslash stands for itself.
            format!("<Property Name=\"{key}\">{}</Property>\n", marked_up(value).replace("\\\\", "\\"))
        });
        let member = |(name, member): &(&str, Record)| {
            format!("<Collection Name=\"{name}\"><SubRecord>\n{}</SubRecord></Collection>\n", contents(member))
        };
        fields.chain(record.members.iter().map(member)).collect()
    }
    let record = |own: &Record| {
        format!(
            "<Record Identifier=\"{}\" Type=\"{}\">\n{}</Record>\n",
            own.get("Identifier"),
            &own.get("OLEType")[1..],
            contents(own)
        )
    };
    let object = |object: &Object| {
        let name = [("job", "Job"), ("container", "SharedContainer"), ("parameters", "ParameterSets")];
        let (_, name) = name.iter().find(|(kind, _)| *kind == object.kind).unwrap();
        format!(
            "<{name} Identifier=\"{}\">\n{}</{name}>\n",
            object.name,
            object.records.iter().map(record).collect::<String>()
        )
    };
    let objects: String = objects(design).iter().map(object).collect();
    format!(
        "\u{FEFF}<?xml version=\"1.0\"?>\n<DSExport>\n<Header/>\n{objects}<Routines><Record/></Routines></DSExport>\n"
    )
}

pub fn zipped(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn isx(design: &str) -> Vec<u8> {
    let members = objects(design).into_iter().map(|object| {
        let extension =
            [("job", "pjb"), ("container", "psc"), ("parameters", "pst")].into_iter().find(|own| own.0 == object.kind);
        let extension = if object.records[0].get("JobType") == "2" { "qjb" } else { extension.unwrap().1 };
        (format!("host/project/Jobs/{}.{extension}", object.name), xmi(&object).into_bytes())
    });
    zipped(&members.chain([("META-INF/IS-MANIFEST.MF".into(), b"<Manifest/>".to_vec())]).collect::<Vec<_>>())
}

fn element(name: &str, attributes: &[(&str, &str)], contents: &str) -> String {
    let attributes: String = attributes.iter().map(|(key, value)| format!(" {key}=\"{}\"", marked_up(value))).collect();
    format!("<{name}{attributes}>{contents}</{name}>\n")
}

/// The members of a record, and those of its fields that XMI keeps as values.
fn xmi_members(record: &Record, usage: &str, wanted: &dyn Fn(&str) -> bool) -> String {
    let value = |own: &Record, kind: &str| {
        let (name, text) = (("parameterName", own.get("Name")), ("valueExpression", own.get("Value")));
        element("has_ParameterVal", &[name, text, ("usage", usage), ("paramType", kind)], "")
    };
    let member = |(collection, own): &(&str, Record)| match *collection {
        "Properties" => value(own, ""),
        "ParameterValues" => value(own, "Supplied"),
        "MetaBag" => {
            let note = element(
                "has_DSMetaData",
                &[("owner", "APT"), ("name", own.get("Name")), ("value", own.get("Value"))],
                "",
            );
            element("has_DSMetaBag", &[], &note)
        }
        "Parameters" => {
            let ty = [
                ("1", "extendedType", "Encrypted"),
                ("2", "typeCode", "Int64"),
                ("3", "typeCode", "Dfloat"),
                ("13", "extendedType", "Parameterset"),
            ];
            let (_, key, ty) =
                ty.into_iter().find(|ty| ty.0 == own.get("ParamType")).unwrap_or(("", "typeCode", "String"));
            element(
                "has_ParameterDef",
                &[("name", own.get("Name")), ("defaultValue", own.get("Default")), (key, ty)],
                "",
            )
        }
        _ => {
            let (ty, _) = SQL_TYPES.iter().find(|(_, code)| *code == own.get("SqlType")).unwrap();
            let pairs = [
                ("name", "Name"),
                ("maximumLength", "Precision"),
                ("fractionDigits", "Scale"),
                ("isNullable", "Nullable"),
                ("levelNumber", "LevelNo"),
                ("shortDescription", "Description"),
            ];
            let more =
                [("isKey", "KeyPosition"), ("aPTFieldProperties", "APTFieldProp"), ("defaultValue", "InitialValue")];
            let mut attributes: Vec<_> = pairs.iter().chain(&more).map(|&(key, field)| (key, own.get(field))).collect();
            attributes.extend([("oDBCType", *ty), ("group", if *collection == "LoopVars" { "1" } else { "0" })]);
            let from = [own.get("Derivation"), own.get("Expression")].concat();
            let contents = element("hasValue_Derivation", &[("expression", &from)], "")
                + &element("hasLookup_Derivation", &[("expression", own.get("KeyExpression"))], "")
                + &element(
                    "has_DSDataItemProps",
                    &[
                        ("sCDPurpose", own.get("SCDPurpose")),
                        ("expire", own.get("Expire")),
                        ("occurs", own.get("Occurs")),
                    ],
                    "",
                );
            element("contains_FlowVariable", &attributes, &contents)
        }
    };
    record.members.iter().filter(|(collection, _)| wanted(collection)).map(member).collect()
}

pub fn xmi(object: &Object) -> String {
    let find = |id: &str| object.records.iter().find(|record| record.get("Identifier") == id).unwrap();
    let fields = |record: &'_ Record| -> Vec<(String, String)> {
        let key =
            |key: &str| if key == "Identifier" { "internalID".into() } else { key[..1].to_lowercase() + &key[1..] };
        record
            .fields
            .iter()
            .filter(|(key, _)| key != "Constraint")
            .map(|(own, value)| (key(own), value.clone()))
            .collect()
    };
    let spell = |name: &str, record: &Record, more: &[(&str, &str)], contents: &str| {
        let fields = fields(record);
        let own = fields.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        element(name, &more.iter().copied().chain(own).collect::<Vec<_>>(), contents)
    };
    let pins = |stage: &str| -> String {
        let own = object
            .records
            .iter()
            .filter(|pin| pin.get("Identifier").starts_with(&format!("{stage}P")) && !pin.get("Partner").is_empty());
        let pin = |pin: &Record| {
            let (name, reference, link) = match pin.get("OLEType") {
                "CCustomOutput" => ("has_OutputPin", "isSourceOf_Link", pin.get("Identifier")),
                _ => ("has_InputPin", "isTargetOf_Link", pin.get("Partner").split_once('|').unwrap().1),
            };
            spell(name, pin, &[(reference, link)], &xmi_members(pin, "", &|collection| collection == "MetaBag"))
        };
        own.map(pin).collect()
    };
    let mut contents = xmi_members(&object.records[0], "", &|_| true) + &pins("-");
    for record in &object.records[1..] {
        let id = record.get("Identifier");
        if record.get("Partner").is_empty() {
            let inside = xmi_members(record, "", &|_| true) + &pins(id);
            contents += &spell("contains_JobObject", record, &[("xsi:type", "ds:DSStageSDO")], &inside);
        } else if record.get("OLEType") == "CCustomOutput" {
            let (target, is_own) =
                (find(record.get("Partner").split_once('|').unwrap().1), |name: &str| name != "MetaBag");
            let filter = element(
                "has_FilterConstraint",
                &[("filterExpression", record.get("Constraint")), ("usage", "Out")],
                "",
            );
            let inside = xmi_members(record, "Out", &is_own) + &xmi_members(target, "In", &is_own) + &filter;
            contents += &element(
                "contains_JobObject",
                &[("xsi:type", "ds:DSLinkSDO"), ("xmi:id", id), ("name", record.get("Name"))],
                &inside,
            );
        }
    }
    let root = [
        ("job", "ds:DSJobDefSDO"),
        ("container", "ds:DSSharedContainerDefSDO"),
        ("parameters", "ds:DSParameterSetSDO"),
    ];
    let (_, root) = root.iter().find(|(kind, _)| *kind == object.kind).unwrap();
    let kind = [("dSJobType", object.records[0].get("JobType"))];
    format!("<?xml version=\"1.1\" encoding=\"UTF-8\"?>\n{}", spell(root, &object.records[0], &kind, &contents))
}
