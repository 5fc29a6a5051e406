import pytest

from lshp_core import InputError, NeedsChoice, attributes, describe, read_log

T1, T2 = "2024-03-01 05:26:00", "2024-03-02 06:30:00"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "app_id,collector_tstamp,event,event_id,user_id,domain_userid,page_urlpath,"
            f"derived_tstamp\nw,{T1},page_view,e1,,d1,/a,{T1}\nw,{T2},page_view,e2,7,d2,/b,{T2}",
            "user_id page_or_event derived_tstamp domain_userid",
        ),
        (
            f"event_time,event_type,product_id,price,user_id,user_session\n{T1} "
            f"UTC,view,1,9.5,5,s\n{T2} UTC,cart,2,3.1,6,t",
            "user_id event_type event_time",
        ),
        (
            "host\tlogname\ttime\tmethod\turl\tresponse\n"
            "h1\t-\t804571201\tGET\t/a\t200\nh2\t-\t804571206\tGET\t/b\t200",
            "host url time",
        ),
        (
            f"Case ID,Activity,Resource,Complete Timestamp\n1,Open,R1,{T1}\n1,Close,R2,{T2}",
            "Case_ID Activity Complete_Timestamp",
        ),
        (
            "InvoiceNo,StockCode,Description,InvoiceDate,CustomerID\n"
            f"1,85A,Lamp,{T1},17\n2,71,Mug,{T2},18",
            "CustomerID Description InvoiceDate",
        ),
        (
            "signup_date,user_agent,account,screen,logged "
            f"at\n{T1},Firefox,1,a,{T1}\n{T1},Safari,2,b,{T2}",
            "account screen logged_at",
        ),
        (f"user,action,timestamp,loaded_at\nu,a,{T1},{T2}\nv,b,{T2},{T2}", "user action timestamp"),
        (
            "user,action,created_at,happened_at\n"
            + "".join(f"u,a,{T2},{T1[:-2]}{n:02}\n" for n in range(40)),
            "user action happened_at",
        ),
        (f"session_id,item_id,timestamp\ns1,1,{T1}\ns2,2,{T2}", "session_id item_id timestamp"),
        (
            "Benutzer;Aktion;Datum;Uhrzeit\n1;a;21.03.2024 "
            "00:00:00;05:26\n2;b;22.03.2024 00:00:00;06:30",
            "Benutzer Aktion Datum+Uhrzeit",
        ),
        (f",userId,eventName,Time (UTC)\n0,1,a,{T1}\n1,2,b,{T2}", "userId eventName Time_(UTC)"),
        (
            "1,2268318,2520377,pv,1511544070\n5,2333346,2520771,buy,1511561733",
            "column_1 column_2 column_5",
        ),
        (
            "1,2014-04-07T10:51:09.277Z,214536502,0\n2,2014-04-07T10:54:09.868Z,214536500,0",
            "column_1 column_3 column_2",
        ),
        (
            "7\t2010-10-19T23:55:27Z\t30.23\t-97.79\t22847\n"
            "9\t2010-10-18T22:17:43Z\t30.26\t-97.74\t420315",
            "column_1 column_5 column_2",
        ),
        (f"{T1},login,u1\n{T2},login,u2\n{T2},search,u3", "column_3 column_2 column_1"),
        (f"A report\nkto,co,kiedy\nu1,a,{T1}\nu2,b,{T2}", "kto co kiedy"),
        (
            "#Version: 1.0\n#Fields: date time cs-method cs-uri-stem c-ip sc-status\n"
            f"{T1} GET /a 192.0.2.1 200\n{T2} GET /b 192.0.2.2 200",
            "c-ip path date+time",
        ),
        (
            "case concept:name,event org:resource,event concept:name,event "
            f"time:timestamp\n1,r,a,{T1}\n2,s,b,{T2}",
            "case_concept:name event_concept:name event_time:timestamp",
        ),
        (
            '[[{"time": "28/03/24, 17:06", "userfullname": "u", '
            '"eventcontext": "Quiz", "eventname": "Viewed"}]]',
            "userfullname eventcontext time",
        ),
    ],
)
def test_column_roles_are_inferred(text, expected):
    summary = describe(read_log(text.encode()))
    assert " ".join(name.replace(" ", "_") for name in summary["columns"].values()) == expected
    assert not summary["dropped"]


SHOP_LOG = f"""user,session,event,item,time,device,category
u,1,view,10,{T1},phone,mugs
u,2,cart,10,2024-03-01 05:27:00,phone,mugs
u,2,view,11,{T2},phone,lamps
v,3,search,,{T1},desk,
v,3,view,10,{T2},desk,mugs""".encode()


def test_action_combines_two_columns():
    for action in ("Event+ITEM", ["event", "item"]):
        assert list(read_log(SHOP_LOG, action=action).actions) == [
            "cart: 10",
            "search",
            "view: 10",
            "view: 11",
        ]


def test_session_column_is_used_only_when_specified():
    assert read_log(SHOP_LOG).to_frame()["session"].tolist() == [1, 1, 2, 1, 2]
    assert read_log(SHOP_LOG, session="session").to_frame()["session"].tolist() == [1, 2, 2, 1, 1]


def test_missing_column_error_lists_available_columns():
    with pytest.raises(InputError, match=r"no column “visitor”.*“device”.*user="):
        read_log(SHOP_LOG, user="visitor")


def test_extra_columns_and_lookup_files_become_attributes():
    names, labels = (
        b"sku,title,brand\n10,Mug,A\n11,Lamp,B\n12,Unsold,C",
        b"plan;id\npro;u\nfree;stranger",
    )
    users, actions = attributes(read_log(SHOP_LOG, action="item", names=names, labels=labels))
    assert users["device"].to_dict() == {"u": "phone", "v": "desk"}
    assert users["plan"].fillna("?").to_dict() == {"u": "pro", "v": "?"}
    assert actions[["category", "brand"]].to_dict("index") == {
        "Lamp": {"category": "lamps", "brand": "B"},
        "Mug": {"category": "mugs", "brand": "A"},
    }


def test_ids_with_same_name_remain_distinct_actions():
    assert list(read_log(SHOP_LOG, action="item", names=b"id,name\n10,Mug\n11,Mug").actions) == [
        "Mug (10)",
        "Mug (11)",
    ]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (b"id,plan\nx,pro", "none of its ids match"),
        (b"user,plan\nu,pro\nu,free", "two different rows"),
    ],
)
def test_invalid_labels_raise_descriptive_error(labels, message):
    with pytest.raises(InputError, match=message):
        read_log(SHOP_LOG, labels=labels)


@pytest.mark.parametrize("names", ["session_id,session_size,click_article_id", "ref,size,thing"])
def test_session_constant_column_is_not_inferred_as_action(names):
    rows = (
        f"{k // 6},{900 + k // 3},{k // 6 % 4},{k * 7 % 11},{1709270760 + k}" for k in range(90)
    )
    log = read_log("\n".join([f"user_id,{names},click_timestamp", *rows]).encode())
    assert describe(log)["columns"]["action"] == names.split(",")[-1]


@pytest.mark.parametrize("header", ["time,type", "time,type,value", "when,thing"])
def test_log_without_user_column_is_single_stream_with_note(header):
    rows = (
        ",".join([str(1709270760 + k), "ab"[k % 2], f"{k}.5"][: header.count(",") + 1])
        for k in range(9)
    )
    summary = describe(read_log("\n".join([header, *rows]).encode()))
    assert (summary["users"], summary["actions"]) == (1, 2) and "one stream" in summary["notes"][0]


NUMERIC_ID_LOG = "\n".join(["user,action,time", *(f"{n},a,{T1}" for n in range(1, 301))]).encode()


def make_labels_csv(header, row, users=range(300, 0, -1)):
    lines = (row.format(row_number, user, user % 2) for row_number, user in enumerate(users, 1))
    return "\n".join([*filter(None, [header]), *lines]).encode()


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (make_labels_csv("row,user,kind", "{},{},k{}"), {}),
        (make_labels_csv("row,customer_id,kind", "{},{},k{}"), {}),
        (make_labels_csv("a,b,kind", "{},{},k{}"), {"labels_key": "b"}),
    ],
)
def test_labels_join_on_ids_instead_of_row_numbers(labels, options):
    log = read_log(NUMERIC_ID_LOG, labels=labels, **options)
    assert all(kind == f"k{int(user) % 2}" for user, kind in attributes(log)[0]["kind"].items())
    assert "match 300 of the 300 users" in describe(log)["joins"][0] and "match" not in str(
        log.origin.notes
    )


@pytest.mark.parametrize(
    "labels",
    [make_labels_csv("a,b,kind", "{},{},k{}"), make_labels_csv("row,user,kind", "{},x{},k{}")],
)
def test_ambiguous_label_key_raises_needs_choice(labels):
    with pytest.raises(NeedsChoice, match="labels_key="):
        read_log(NUMERIC_ID_LOG, labels=labels)


def test_partial_label_join_adds_note():
    log = read_log(NUMERIC_ID_LOG, labels=make_labels_csv("user,kind", "{1},k{2}", range(1, 21)))
    assert any("match 20 of the 300 users" in note for note in describe(log)["notes"])


def test_headerless_labels_retain_first_row():
    assert attributes(read_log(SHOP_LOG, labels=b"u,pro\nv,free"))[0]["column 2"].tolist() == [
        "pro",
        "free",
    ]
